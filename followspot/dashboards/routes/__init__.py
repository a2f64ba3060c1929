"""The routes, with one module for each resource.

A route's name is its OpenAPI `operationId` and its summary, so it is public. It defaults to the
function's name, and is given as `name=` where they differ. The docstring is the description.
"""
