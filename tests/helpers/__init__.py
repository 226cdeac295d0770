"""Signal generators, file writers, LSL outlets and subprocesses for the tests."""
