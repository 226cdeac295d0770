import json
import sys

import zmq

socket = zmq.Context().socket(zmq.SUB)
socket.connect(sys.argv[1] if sys.argv[1:] else "tcp://127.0.0.1:5556")
socket.subscribe("state/")
while state := json.loads(socket.recv_multipart()[1]):
    print(state["wearer"], state["probabilities"] or state["reason"], flush=True)
