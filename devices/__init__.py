"""Where samples come from: LSL, files, replay and the simulator."""
