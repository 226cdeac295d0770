"""The study console: a ZeroMQ subscriber and control client that serves a web page."""
