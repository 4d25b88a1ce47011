"""The SQLite file: its schema, migrations and queries."""
