"""Emulated chips with fault injection. They handle the drivers' system calls, and never access a real device."""
