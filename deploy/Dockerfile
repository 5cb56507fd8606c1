# Build from the repository's root: docker build -f deploy/Dockerfile -t spotcast .
# BASE can be any Debian-like image with python3 (3.11 or later), venv and CA certificates.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
RUN apt-get update && apt-get install --yes --no-install-recommends binutils
RUN python3 -m venv /opt/spotcast
WORKDIR /src
# The dependencies come first, so that a change to the source doesn't download them again.
COPY pyproject.toml deploy/constraints.txt ./
# Such as gcp.
ARG EXTRAS=""
RUN python3 -c "import sys, tomllib; p = tomllib.load(open('pyproject.toml', 'rb'))['project']; print(*sum((p['optional-dependencies'][e] for e in sys.argv[1:]), p['dependencies']), sep='\n')" \
      $EXTRAS > /tmp/requirements.txt \
 && /opt/spotcast/bin/pip install --no-cache-dir --only-binary :all: \
      --requirement /tmp/requirements.txt --constraint constraints.txt
# Much of the libraries is of no use here. tests/deploy/image_checks.py shows that the rest is enough.
RUN cd /opt/spotcast/lib/python3*/site-packages \
 # Their own tests, sample data, headers, type stubs and Cython sources.
 && find . -type d -name tests -prune -exec rm -r {} + \
 && rm -rf statsmodels/datasets pyarrow/include pyarrow/src \
 && find . -type f -regextype posix-extended -regex '.*\.(pyi|pyx|pxd|h)' -delete \
 # Arrow's network clients, state space models, and SciPy's file readers.
 && rm -rf pyarrow/*flight* pyarrow/*s3* pyarrow/*gcs* pyarrow/*azure* statsmodels/tsa/statespace scipy/io \
 # A wheel can't hold links, so this library is there under three names. Only NAME.so.VERSION is loaded.
 && rm -f pyarrow/libarrow_python*.so pyarrow/libarrow_python*.so.*.* \
 # AWS's services, but for those in the IAM policy and those that sign in.
 && find botocore/data -mindepth 1 -maxdepth 1 -type d -regextype posix-extended \
      ! -regex '.*/(ec2|pricing|savingsplans|service-quotas|cloudtrail|sagemaker|sts|sso|sso-oidc|signin)' -exec rm -r {} + \
 # Symbol tables. Stripping can break the libraries that NumPy and SciPy bundle, so they keep theirs.
 && strip --strip-unneeded _polars_runtime*/*.so _awscrt*.so pyarrow/*.so* yaml/*.so \
 # Bytecode, of which the demo below writes back the small part that is used.
 && find formulaic narwhals numpy pandas patsy pygments scipy statsmodels -name __pycache__ -prune -exec rm -r {} +
COPY . .
RUN /opt/spotcast/bin/pip install --no-cache-dir --no-deps . \
 && /opt/spotcast/bin/pip uninstall --yes pip setuptools \
 && AWS_EC2_METADATA_DISABLED=true PYTHONDONTWRITEBYTECODE= \
    /opt/spotcast/bin/forecast best-window p4d --demo --db /tmp/demo.duckdb > /dev/null

FROM ${BASE}
RUN groupadd --gid 10001 spotcast \
 && useradd --uid 10001 --gid 10001 --home-dir /data --no-create-home --no-log-init spotcast \
 && install -d -o 10001 -g 10001 /data
COPY --from=build /opt/spotcast /opt/spotcast
ENV PATH=/opt/spotcast/bin:$PATH \
    HOME=/data \
    SPOTCAST_DB=/data/spotcast.duckdb \
    SPOTCAST_LISTEN=0.0.0.0:9754
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
# Python puts temporary files here if /tmp is read-only.
WORKDIR /data
VOLUME /data
EXPOSE 9754
# Unlike urllib, http.client ignores the proxy variables that are meant for AWS.
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s \
  CMD ["python3", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['SPOTCAST_LISTEN'].rpartition(':')[2]), timeout=5); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["forecast"]
CMD ["serve"]
