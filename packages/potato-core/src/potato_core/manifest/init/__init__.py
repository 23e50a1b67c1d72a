"""`potato init`: from a folder of takes to the `dataset.json` that describes them."""
