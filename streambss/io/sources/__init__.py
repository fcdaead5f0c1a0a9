"""Where samples come from: microphones, sound files and tables."""
