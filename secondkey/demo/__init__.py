"""`secondkey demo`: the real gate, with sample people, a stand-in bank, weeks of history and a morning of requests."""
