"""The HTML report. Figures and charts are drawn here, so they show without scripts; the runs are drawn by report.js."""
