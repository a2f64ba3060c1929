"""The HTTP server: the REST API, and the web page that uses it."""
