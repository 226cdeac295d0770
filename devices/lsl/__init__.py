"""LSL discovery, inlets, outlets and replay."""
