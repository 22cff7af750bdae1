{# dbt builds a model before those that read it, so they still use a column that it drops. This takes the ones that the
   same invocation builds out of the way, and lists them: a view as its relation, and a summary by a name. #}
{% macro release_readers(relation, fresh_view) %}
  {% set staying = get_columns_in_query(sql ~ '\n') %}
  {% set readers = run_query(
    "SELECT DISTINCT n.nspname, v.relname, v.relkind FROM pg_attribute a"
    ~ " JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = a.attrelid AND d.refobjsubid = a.attnum"
    ~ " JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid"
    ~ " JOIN pg_class v ON v.oid = r.ev_class JOIN pg_namespace n ON n.oid = v.relnamespace"
    ~ " WHERE a.attrelid IN (to_regclass(" ~ summaryctl.name_of(relation) ~ "), to_regclass(" ~ summaryctl.name_of(fresh_view or relation) ~ "))"
    ~ " AND NOT " ~ summaryctl.literal(tojson(staying | list)) ~ "::jsonb ? a.attname AND v.relname !~ '^output_'") %}
  {% set selected = graph.nodes.values() | selectattr('unique_id', 'in', selected_resources) | rejectattr('unique_id', '==', model.unique_id) | list %}
  {% set released = [] %}
  {# A summary reads through a view of summaryctl's, which is named after it. #}
  {% set views = [] %}
  {% for node in selected if node.config.materialized == 'summary' %}
    {% do views.append('summary_' ~ modules.re.sub('\\W', '_', node.alias)[:45]) %}
  {% endfor %}
  {% set unselected = [] %}
  {% for schema, name, kind in readers.rows if schema == 'summaryctl_private' and name.rsplit('_', 1)[0] not in views %}
    {% do unselected.append(name) %}
  {% endfor %}
  {% for schema, name, kind in readers.rows if not unselected %}
    {% if schema == 'summaryctl_private' %}
      {% call statement('release') %} SELECT summaryctl.release({{ summaryctl.name_of(relation) }}) {% endcall %}
      {% do released.append(name) %}
    {% elif selected | selectattr('schema', '==', schema) | selectattr('alias', '==', name) | list %}
      {% set reader = relation.incorporate(path={'schema': schema, 'identifier': name}, type='view' if kind == 'v' else 'materialized_view') %}
      {% call statement('drop') %} {{ get_drop_sql(reader) }} {% endcall %}
      {% do released.append(reader) %}
    {% endif %}
  {% endfor %}
  {{ return(released) }}
{% endmacro %}
