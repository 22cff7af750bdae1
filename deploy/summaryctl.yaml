# summaryctl's settings. Flags and SUMMARYCTL_* variables override this file.
# Remove the # before a setting, and before its section, to use it. Where there is a default, it is the value shown.

# The database that has the sources. Keep its password out of this file: set PGPASSWORD, or the
# whole URL as SUMMARYCTL_DATABASE_URL. The service reads both from /etc/summaryctl/environment.
#database_url: postgres://app@localhost:5432/shop

# Other databases in which summaries may live. ${NAME} in a url is read from the environment.
#targets:
#  - name: reports
#    url: postgres://app:${REPORTS_PASSWORD}@localhost:5432/reports

# The target of every new summary that names none.
#target_url: postgres://app@localhost:5432/reports

# Where run serves /metrics, /healthz, /readyz and the status page. A bare port means loopback.
#listen: 9477

# The embedded JetStream's files, which need no backup. The service passes this as a flag.
#data_dir: /var/lib/summaryctl

# The pause between batches while busy. A longer one costs lag and saves work.
#poll_interval: 2ms

# The most cores of the database server that small batches may take while nobody waits. More of it means less lag.
#budget: 0.5

# The most connections that the consumers use.
#connections: 8

#outbox:
#  # Past this size a source's oldest changes are dropped, and the summaries that lack them are rebuilt.
#  max_bytes: 4GiB

#recursion:
#  # Past this many rows in one build or batch, a recursive query is taken to be endless, and fails.
#  max_rows: 10000000

#exceptions:
#  # How often a failing query is tried before it goes to the exception queue, and the pause between tries.
#  tries: 5
#  delay: 1s
#  # Past this many held keys, a summary fails as a whole.
#  max_held_keys: 100

#feed:
#  # The bounds of each feed's log. A subscriber that is further behind starts again.
#  max_bytes: 64MiB
#  max_age: 24h
#  # Where feeds are served to browsers, and the origins whose pages may read them.
#  listen: 9478
#  secret: ""      # at least 32 bytes; better given as SUMMARYCTL_FEED_SECRET
#  origins: [https://app.example.com]
#  max_subscribers: 2000
#  # Where the embedded JetStream serves feeds to NATS clients.
#  nats_listen: 4222
#  nats_token: ""  # better given as SUMMARYCTL_FEED_NATS_TOKEN

#log:
#  format: text  # or json
#  level: info   # debug, info, warn or error

# Outside NATS servers. Without a url, run embeds JetStream and opens no port for it.
#nats:
#  url: nats://localhost:4222
#  stream: summaryctl
#  credentials: /etc/summaryctl/nats.creds
#  token: ""     # better given as SUMMARYCTL_NATS_TOKEN
#  ca_file: /etc/summaryctl/nats-ca.pem
#  cert_file: /etc/summaryctl/nats-cert.pem
#  key_file: /etc/summaryctl/nats-key.pem
#  # These two shape a stream that run has to create.
#  replicas: 1
#  max_bytes: 1GiB

# With nats.url, processes can share the work: run only the producer or the consumer, for some summaries.
#only: consumer
#summary: [dept_counts]
