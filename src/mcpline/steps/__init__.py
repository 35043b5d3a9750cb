"""The work that handlers hand off: reading answers, waiting to retry, answering questions."""
