"""Published corpora as manifests. Each corpus is a module that defines `CORPUS`."""
