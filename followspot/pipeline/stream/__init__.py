"""The per-frame loop of one source, independent of where its parts run.

`loop` connects the parts. On the decoder's side, `input_reader` and `command_queue` produce the
`messages`. A `backend` carries them to the `processor`, which runs beside the model.
"""
