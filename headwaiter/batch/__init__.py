"""Classifies a table: a file goes in, and labelled rows and a report come out. Read `job` first.

order         what a caller asks for, and sees of the job
intake        reads and checks an order and its `destinations`, before anything is spent
job           the steps from a `stored` table to its verdicts
results       a finished job's rows, output and report

lessons       the labels and examples that people gave
corrections   the labels that people changed, over HTTP or as `edits` in an output file
erasing       takes one user's rows out of every job

files/        reads tables, label files and examples, and writes the output
labelling/    decides each text's label, with a language model or without
asking/       all that is said to a language model, and what is believed of its replies
report/       sums a job up, as a page or for the terminal
"""
