/* SPDX-License-Identifier: GPL-2.0-or-later */

/* A job's variables. They go in env_sup, as the burst buffer plugins' do, which Slurm saves with the job. */

#include "shim.h"

void add_variable(job_record_t *job, const char *name, const char *value)
{
	job_details_t *details = job->details;

	xrecalloc(details->env_sup, details->env_cnt + 2, sizeof(char *));
	details->env_sup[details->env_cnt++] = xstrdup_printf("%s=%s", name, value);
	details->env_sup[details->env_cnt] = NULL;
}

const char *find_variable(job_record_t *job, const char *name)
{
	size_t length = strlen(name);

	for (int i = 0; i < job->details->env_cnt; i++) {
		const char *variable = job->details->env_sup[i];

		if (!xstrncmp(variable, name, length) && variable[length] == '=')
			return variable + length + 1;
	}
	return NULL;
}

void drop_variables(job_record_t *job, const char *prefix)
{
	job_details_t *details = job->details;
	int kept = 0;

	for (int i = 0; i < details->env_cnt; i++) {
		char *variable = details->env_sup[i];

		details->env_sup[i] = NULL;
		if (xstrncmp(variable, prefix, strlen(prefix)))
			details->env_sup[kept++] = variable;
		else
			xfree(variable);
	}
	details->env_cnt = kept;
	/* Slurm takes an empty list to be NULL, as when it copies a record. */
	if (!kept)
		xfree(details->env_sup);
}
