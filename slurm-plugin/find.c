/* SPDX-License-Identifier: GPL-2.0-or-later */

/* Slurm loads each plugin privately, so one shim can find another only by its file. */

#include "hooks.h"

#include <dlfcn.h>

void *find_in_select_shim(const char *symbol)
{
	char *folders = xstrdup(slurm_conf.plugindir), *rest = NULL;
	void *found = NULL;

	for (char *folder = strtok_r(folders, ":", &rest); folder && !found;
	     folder = strtok_r(NULL, ":", &rest)) {
		char *path = xstrdup_printf("%s/select_cons_tres.so", folder);
		void *plugin = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);

		/* Slurm keeps a handle of its own, so the symbol outlives this one. */
		if (plugin) {
			found = dlsym(plugin, symbol);
			dlclose(plugin);
		}
		xfree(path);
	}
	xfree(folders);
	return found;
}
