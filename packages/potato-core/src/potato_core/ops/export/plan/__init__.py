"""From a request to a plan or a refusal, before anything is written."""
