"""The application: settings, the service, the command line and the daemon."""
