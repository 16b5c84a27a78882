"""Render the view as text, HTML, Markdown, JUnit and JSON."""
