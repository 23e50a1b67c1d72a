"""One `Store` for each kind of URL. `FsspecStore` serves any filesystem, and a cloud adds what its library lacks."""
