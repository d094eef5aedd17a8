"""Vector figures, LaTeX tables and animations for papers and slides."""
