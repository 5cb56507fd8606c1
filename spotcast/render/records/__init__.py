"""The rows of JSON and CSV, made from typed results. Each field is named once, with where its value comes from."""
