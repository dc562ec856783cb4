"""One model call: messages, adapters, retries, prices and token counts."""
