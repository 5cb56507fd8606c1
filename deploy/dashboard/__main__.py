from deploy.dashboard.document import FILE, as_json

FILE.write_text(as_json())
