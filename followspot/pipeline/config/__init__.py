"""A pipeline's document: its schema, its validation, and the plan that is built from it."""
