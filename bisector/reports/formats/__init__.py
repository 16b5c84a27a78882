"""The view as text, HTML, Markdown, JUnit and JSON."""
