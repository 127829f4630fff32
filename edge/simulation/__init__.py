"""The boiling simulator: heat load profiles, their AE signals, and runs recorded from both."""
