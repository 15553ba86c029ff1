"""A simulated model server that answers, queues, fails and reports like vLLM. No model runs."""
