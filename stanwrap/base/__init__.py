"""What every layer uses: errors, limits, safe writing, bundled files and parallel work."""
