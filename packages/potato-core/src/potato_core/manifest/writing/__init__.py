"""Episodes as manifests, for export and for the `potato://` filesystem."""
