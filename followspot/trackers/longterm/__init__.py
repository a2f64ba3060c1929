"""The default tracker: a small Siamese network with memory, re-identification and a lost state.

The state of all targets is one `table`, of which a `target` is a row. One step, in `model`:
`static_targets` and `template_matching` locate the easy targets; `search` runs the network for the
others; `schedule` and `remote_search` add searches for lost and uncertain ones; `scorer` rates the
candidates from their `features`, within `constraints`; `assignment` gives each object to one
target; and `update` applies that to `motion`, `appearance` and `distractors`. `initialization`
creates a target, and again after a `departure`. `architecture`, `signature`, `losses` and `network`
need torch.
"""
