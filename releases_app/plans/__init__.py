"""The one path of every Helm change, whoever asks: an intent, the planner's draft of it, and the applier."""
