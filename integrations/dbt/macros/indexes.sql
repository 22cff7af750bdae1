{# A summary's table outlives a dbt run, so each index is named after its config. Indexes made by others are left alone. #}

{% macro listed_indexes(relation) %}
  {% set indexes = {} %}
  {% for entry in config.get('indexes') or [] %}
    {% set index = adapter.parse_index(entry) %}
    {% do indexes.update({'dbt_' ~ local_md5(tojson([relation.identifier, index.columns, index.unique, index.type])): index}) %}
  {% endfor %}
  {{ return(indexes) }}
{% endmacro %}


{% macro present_indexes_sql(relation) %}
  SELECT c.relname FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
  WHERE i.indrelid = to_regclass({{ summaryctl.name_of(relation) }}) AND c.relname ~ '^dbt_[0-9a-f]{32}$'
{% endmacro %}


{% macro drop_unlisted_indexes(relation) %}
  {% set listed = summaryctl.listed_indexes(relation) %}
  {% for row in summaryctl.query(summaryctl.present_indexes_sql(relation)) if row[0] not in listed %}
    {% do summaryctl.query('DROP INDEX ' ~ relation.incorporate(path={'identifier': row[0]})) %}
  {% endfor %}
{% endmacro %}


{# IF NOT EXISTS would lock the table even where there is nothing to do. #}
{% macro create_missing_indexes(relation) %}
  {% set present = run_query(summaryctl.present_indexes_sql(relation)).columns[0].values() %}
  {% for name, index in summaryctl.listed_indexes(relation).items() if name not in present %}
    {% call statement('index') %}
      CREATE {{ 'UNIQUE' if index.unique }} INDEX {{ name }} ON {{ relation }} USING {{ index.type or 'btree' }} ({{ index.columns | join(', ') }})
    {% endcall %}
  {% endfor %}
{% endmacro %}
