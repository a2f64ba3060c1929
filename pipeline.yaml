# `make demo` generates the footage and runs this. Paths are relative to this file.
name: demo
sources:
  - name: street
    uri: out/footage/street.mp4
    targets:
      - {name: van, box: [20, 206, 84, 44], frame: 0}
tracker: {type: longterm, device: auto}
sinks:
  - {type: csv, path: "out/{source}.csv"}
  - {type: video, path: "out/{source}.mp4"}
