"""The report: the advice, prices and spend of one moment, as a page of HTML or Markdown."""
