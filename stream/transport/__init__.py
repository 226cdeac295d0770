"""ZeroMQ publisher, subscribers, control client and CURVE keys."""
