"""The service's SQLite database, with one module for each table.

Each query is a function whose first parameter is a connection. Other packages pass these functions
to `Store.run_query` or `Store.run_update`, and receive typed records, never a connection.
"""
