"""The model in LDAP: a schema, entries, and a directory that is kept in step."""
