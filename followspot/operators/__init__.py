"""Sources, detection, analytics and sinks. They depend on neither Ray nor the HTTP server."""
