"""ASGI middleware. `app.create_app` sets the order in which it applies."""
