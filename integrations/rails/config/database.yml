# The server and the role come from PGHOST, PGPORT and PGUSER.
development:
  adapter: postgresql
  database: store_development

test:
  adapter: postgresql
  database: store_test
