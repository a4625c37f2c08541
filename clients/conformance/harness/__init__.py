"""Servers, drivers and faults for the conformance cases."""
