{# Keeps a model as a summary. The definition commits first, because summaryctl run builds only what is committed. #}
{% materialization summary, adapter='postgres' %}
  {% set relation = this.incorporate(type='table') %}
  {% set existing = load_cached_relation(this) %}
  {% set fresh_view = summaryctl.fresh_view_of(relation) %}
  {% set before = summaryctl.status_of(relation) %}
  {% set to_convert = existing if before is none else none %}
  {% set is_new = before is none or existing is none %}

  {{ run_hooks(pre_hooks, inside_transaction=false) }}
  {% if not is_new %}
    {% do summaryctl.drop_unlisted_indexes(relation) %}
  {% endif %}
  {% do summaryctl.catch_up_inputs([model]) %}

  {% do summaryctl.begin() %}
  {{ run_hooks(pre_hooks, inside_transaction=true) }}
  {% if config.get('contract').enforced %}
    {{ get_assert_columns_equivalent(sql) }}
  {% endif %}
  {% set released = [] if is_new else summaryctl.release_readers(relation, fresh_view) %}
  {% call statement('main') %}
    {{ config.get('sql_header') or '' }}
    {% if to_convert %}
      {{ get_drop_sql(to_convert) }};
    {% endif %}
    {% if before and before.frozen_before is not none and should_full_refresh() %}
      {{ summaryctl.thaw_if_told(relation, before) }}
    {% endif %}
    SELECT summaryctl.define({{ summaryctl.name_of(relation) }}, {{ summaryctl.literal(sql | trim) }},
      strategy => {{ summaryctl.literal(config.get('strategy') or 'auto') }},
      every => {{ summaryctl.literal(config.get('every')) }},
      key => {{ summaryctl.literal(config.get('key') or '') }},
      feed => {{ summaryctl.literal((config.get('feed') or false) | string) }},
      fresh_view => {{ summaryctl.name_of(fresh_view) if fresh_view else "''" }});
    {% if released or should_full_refresh() and not is_new %}
      SELECT summaryctl.refresh({{ summaryctl.name_of(relation) }});
    {% endif %}
  {% endcall %}
  {% if is_new %}
    {% do summaryctl.create_missing_indexes(relation) %}
  {% endif %}
  {% for granted in [relation, fresh_view] if granted %}
    {% do summaryctl.sync_grants(granted) %}
  {% endfor %}
  {% do adapter.commit() %}
  {% for dropped in [to_convert] + released if dropped and dropped is not string %}
    {% do adapter.cache_dropped(dropped) %}
  {% endfor %}

  {% do summaryctl.catch_up(relation, just_filled=is_new or should_full_refresh()) %}
  {# If run cannot build a new query, it keeps the old one live and counts an error. #}
  {% set after = summaryctl.status_of(relation) %}
  {% if before and after.errors > before.errors and after.error is not none %}
    {% do exceptions.raise_compiler_error(after.name ~ ': ' ~ after.error) %}
  {% endif %}

  {# This follows the wait, since a new unique index may hold only for the new query's rows. #}
  {% do summaryctl.begin() %}
  {% do summaryctl.create_missing_indexes(relation) %}
  {{ run_hooks(post_hooks, inside_transaction=true) }}
  {% do persist_docs(relation, model) %}
  {% do adapter.commit() %}
  {{ run_hooks(post_hooks, inside_transaction=false) }}

  {{ return({'relations': [relation]}) }}
{% endmaterialization %}


{% macro fresh_view_of(relation) %}
  {% set name = config.get('fresh_view') %}
  {% if name and name is not string %}
    {% do exceptions.raise_compiler_error("fresh_view takes a name, such as fresh_view='" ~ relation.identifier ~ "_now'") %}
  {% endif %}
  {{ return(relation.incorporate(path={'identifier': name}, type='view') if name else none) }}
{% endmacro %}


{# A full refresh keeps frozen rows, unless the variable discard_frozen names the model. #}
{% macro thaw_if_told(relation, status) %}
  {% set names = var('discard_frozen', []) %}
  {% if names is string or names is not sequence %}
    {% do exceptions.raise_compiler_error("discard_frozen takes a list of models, such as --vars 'discard_frozen: [" ~ model.name ~ "]'") %}
  {% elif model.name in names %}
    CALL summaryctl.thaw({{ summaryctl.name_of(relation) }});
  {% else %}
    {% do log(status.name ~ ' keeps its frozen rows (' ~ status.frozen_column ~ ' before ' ~ status.frozen_before
      ~ "). To give them up, add --vars 'discard_frozen: [" ~ model.name ~ "]'", info=true) %}
  {% endif %}
{% endmacro %}
