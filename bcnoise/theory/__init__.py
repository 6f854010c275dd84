"""The mathematics of Maran, Metelli and Restelli (2023), and tighter statements for the noisy pair."""
