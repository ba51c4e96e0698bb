/* SPDX-License-Identifier: GPL-2.0-or-later */

/*
 * Shows the core the topology as Slurm has it now. The topology plugins keep their tables to
 * themselves, so each is read in the form in which it goes to `scontrol show topology`.
 */

#include "shim.h"

#if TOPOLOGY_IS_LIVE

/* As many as the core takes. */
#define MAX_TOPOLOGIES 64

struct picture {
	StaggerPartition *partitions;
	size_t partition_count;
	/* The default topology comes first, with no name. The other names belong to the partitions. */
	const char *names[MAX_TOPOLOGIES + 1];
	buf_t *tables[MAX_TOPOLOGIES + 1];
	size_t table_count;
	StaggerSwitch *switches;
	size_t switch_count;
};

static void copy_table(struct picture *picture, const char *name)
{
	dynamic_plugin_data_t *table = NULL;

	for (size_t i = 0; i < picture->table_count; i++)
		if (!xstrcmp(picture->names[i], name))
			return;
	if (picture->table_count > MAX_TOPOLOGIES ||
	    topology_g_get(TOPO_DATA_TOPOLOGY_PTR, (char *)name, &table) != SLURM_SUCCESS || !table)
		return;
	picture->names[picture->table_count] = name;
	picture->tables[picture->table_count] = init_buf(BUF_SIZE);
	pack_topology(table, picture->tables[picture->table_count++], SLURM_PROTOCOL_VERSION);
	free_topology(table);
}

static int copy_partition(void *item, void *context)
{
	part_record_t *partition = item;
	struct picture *picture = context;
	StaggerPartition *copy = &picture->partitions[picture->partition_count];

	if (!partition_is_sound(partition))
		return -1;
	*copy = (StaggerPartition){ xstrdup(partition->name), xstrdup(partition->topology_name) };
	picture->partition_count++;
	copy_table(picture, copy->topology);
	return 0;
}

static bool take_picture(struct picture *picture)
{
	slurmctld_lock_t locks = { .node = READ_LOCK, .part = READ_LOCK };

	if (!worker_lock(locks))
		return false;
	if (part_list && (picture->partitions = try_xcalloc(list_count(part_list) + 1, sizeof(StaggerPartition)))) {
		copy_table(picture, NULL);
		list_for_each_ro(part_list, copy_partition, picture);
	}
	worker_unlock(locks);
	return picture->partitions && !layout_failed();
}

/* The string stays in the table. */
static bool read_text(const char **text, buf_t *table)
{
	uint32_t size;

	return unpackmem_ptr((char **)text, &size, table) == SLURM_SUCCESS && (!size || !(*text)[size - 1]);
}

static bool read_switch(StaggerSwitch *shown, buf_t *table)
{
	uint16_t level;
	uint32_t speed;

	return !unpack16(&level, table) && !unpack32(&speed, table) && read_text(&shown->name, table) &&
	       read_text(&shown->nodes, table) && read_text(&shown->children, table);
}

/* The core knows the groups of blocks from the file, so they are left with no name. */
static bool read_block(StaggerSwitch *shown, buf_t *table)
{
	uint16_t index;
	uint32_t size;
	bool is_group;

	if (unpackbool(&is_group, table) || unpack16(&index, table) || !read_text(&shown->name, table) ||
	    !read_text(&shown->nodes, table) || unpack32(&size, table))
		return false;
	if (is_group)
		shown->name = NULL;
	return true;
}

/* False unless it ends just where the table does. */
static bool read_table(struct picture *picture, const char *name, buf_t *table)
{
	uint32_t end = get_buf_offset(table), kind, count;

	set_buf_offset(table, 0);
	if (unpack32(&kind, table))
		return false;
	if (kind != TOPOLOGY_PLUGIN_TREE && kind != TOPOLOGY_PLUGIN_BLOCK)
		return true;
	if (unpack32(&count, table) || count > end)
		return false;
	xrecalloc(picture->switches, picture->switch_count + count + 1, sizeof(StaggerSwitch));
	while (count--) {
		StaggerSwitch shown = { .topology = name };

		if (!(kind == TOPOLOGY_PLUGIN_TREE ? read_switch : read_block)(&shown, table))
			return false;
		if (shown.name)
			picture->switches[picture->switch_count++] = shown;
	}
	return get_buf_offset(table) == end;
}

static void discard(struct picture *picture)
{
	for (size_t i = 0; i < picture->partition_count; i++) {
		xfree_ptr((char *)picture->partitions[i].name);
		xfree_ptr((char *)picture->partitions[i].topology);
	}
	for (size_t i = 0; i < picture->table_count; i++)
		free_buf(picture->tables[i]);
	xfree(picture->partitions);
	xfree(picture->switches);
}

bool show_topology(void)
{
	struct picture picture = { 0 };
	bool shows = stagger_topology_due(core, now_ms()) == STAGGER_RESULT_OK && take_picture(&picture);

	for (size_t i = 0; shows && i < picture.table_count; i++)
		shows = layout_holds("the topology's table", read_table(&picture, picture.names[i], picture.tables[i]));
	shows = shows && stagger_topology_show(core, picture.switches, picture.switch_count, picture.partitions,
					       picture.partition_count, now_ms()) == STAGGER_RESULT_OK;
	discard(&picture);
	return shows;
}

#else

/* The files are the whole truth. */
bool show_topology(void)
{
	return false;
}

#endif
