"""Outputs: tables, datasets, annotated video, clips, the HTML report, webhooks and MQTT."""
