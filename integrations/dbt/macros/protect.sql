{# Another materialization would drop a summary's table, frozen rows and all, and leave its triggers behind. #}
{% macro protect_summaries() %}
  {# A role that cannot read the status owns no summary, and so can drop none. #}
  {% if execute and flags.WHICH in ('run', 'build', 'seed')
      and summaryctl.query("SELECT has_table_privilege(to_regclass('summaryctl.status'), 'SELECT') IS TRUE")[0][0] %}
    {% set summaries = summaryctl.query("SELECT array_to_string(parse_ident(name), '.') FROM summaryctl.status WHERE COALESCE(target, '') = ''") | map('first') | list %}
    {% for node in graph.nodes.values() if node.unique_id in selected_resources and node.resource_type in ('model', 'seed') %}
      {% if node.config.materialized not in ('summary', 'ephemeral') and node.schema ~ '.' ~ node.alias in summaries %}
        {% set name = api.Relation.create(schema=node.schema, identifier=node.alias) | string %}
        {% do exceptions.raise_compiler_error(node.name ~ ' is a summary, and cannot become a ' ~ node.config.materialized
          ~ " until it is dropped: SELECT summaryctl.drop('" ~ name.replace("'", "''") ~ "')") %}
      {% endif %}
    {% endfor %}
  {% endif %}
  {{ return('') }}
{% endmacro %}
