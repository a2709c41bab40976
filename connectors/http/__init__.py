"""Requests that Rowcall sends: to webhooks, language models and alert services."""
