# On top of compose.yaml: real prices from a public catalogue, with no AWS account. See docs/guides/public.md.
name: spotcast-public

services:
  spotcast:
    environment:
      SPOTCAST_PUBLIC: "true"
      AWS_ACCESS_KEY_ID: ""
      AWS_SECRET_ACCESS_KEY: ""
      AWS_SESSION_TOKEN: ""
