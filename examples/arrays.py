"""The daemon's pipeline inside a program, on simulated EDA in chunks of one second."""

from eccrine.devices.simulator import Stage, simulate
from eccrine.stream import ArrayPipeline, State

eda = simulate([Stage("rest", 180), Stage("stress", 90)], rate_hz=4).values
pipeline = ArrayPipeline({"eda": 4}, phi=False)
for chunk in eda.reshape(-1, 4):
    for message in pipeline.push("eda", chunk):
        if isinstance(message, State) and message.probabilities and message.elapsed_s % 30 == 0:
            print(f"{message.elapsed_s:.0f} s: stress {message.probabilities['stress']:.2f}")
